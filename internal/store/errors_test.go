package store

import (
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/testenv"
)

func TestOnlyAServerThatCannotServeRefuses(t *testing.T) {
	t.Parallel()
	raw := testenv.Raw(t, testenv.Redis(t))
	for text, refusal := range map[string]bool{
		"LOADING Redis is loading the dataset in memory":        true,
		"READONLY You can't write against a read only replica.": true,
		"TRYAGAIN Multiple keys request during rehashing":       true,
		"CLUSTERDOWN The cluster is down":                       true,
		"MASTERDOWN Link with MASTER is down":                   true,
		"NOREPLICAS Not enough good replicas to write.":         true,
		"MOVED 1 127.0.0.1:1":                                   true,
		"ASK 1 127.0.0.1:1":                                     true,
		"BUSY Redis is busy running a script.":                  true,
		"UNBLOCKED force unblock from blocking operation":       true,
		"MISCONF Errors writing to the AOF file":                true,
		"NOAUTH Authentication required.":                       true,
		"WRONGPASS invalid username-password pair":              true,
		"ERR max number of clients reached":                     true,
		"OOM command not allowed":                               false,
		"BUSYGROUP Consumer Group name already exists":          false,
		"NOPERM no permissions to access the 'LOADING' key":     false,
		"ERR the key 'unauthenticated' is of the wrong type":    false,
	} {
		cmd := redis.NewCmd(t.Context(), "EVAL", "return {err = ARGV[1]}", 0, text)
		err := raw.Process(t.Context(), once{cmd})
		require.EqualError(t, err, text)
		require.Equal(t, refusal, isRefusal(err), text)
	}
}

func TestAMalformedStreamReadIsAnError(t *testing.T) {
	t.Parallel()
	read := func(lines string) ([]Entry, error) {
		var f Fetch
		err := new(reader).readEntries(&f, streamReply{rest: strings.ReplaceAll(lines, " ", "\r\n")}, 1)
		return f.Entries, err
	}
	for _, stream := range []string{"*1 *2 $5 key:4 ", "%1 $5 key:4 "} {
		entries, err := read(stream + "*1 *2 $3 1-0 *2 $1 m $4 a b ")
		require.NoError(t, err)
		require.Equal(t, []Entry{{Lane: "4", ID: "1-0", Data: "a\r\nb", Marks: Marks{Priority: 4}}}, entries)
		for _, wrong := range []string{"", "$4 text ", "*1 *1 $3 1-0 ", "*1 *2 $3 1-0 *2 $1 m :1 ", "*1 *2 $99 1-0 ", "*-1 ", "*0 *0 "} {
			_, err := read(stream + wrong)
			require.ErrorIs(t, err, errMalformed, wrong)
		}
	}
}
