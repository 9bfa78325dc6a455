package connect

import (
	"errors"
	"fmt"
	"net"
	"strings"
)

const (
	useCluster  = "the server is a node of a Redis Cluster: use a redis+cluster:// URL, or a *redis.ClusterClient"
	useSentinel = "the server is a sentinel: use a redis+sentinel://host:port/master URL, or redis.NewFailoverClient"
	checkTLS    = "check that both sides use TLS (rediss://) or neither does, and whether the server wants a client certificate (tls_cert, tls_key)"
)

// advice pairs what a server, go-redis or crypto/tls says with what to do. Most of these errors
// have no type, or lose it when go-redis joins them. The first match wins.
var advice = []struct{ symptom, fix string }{
	{"all sentinels", "check the sentinels' addresses, the master's name, and sentinel_username and sentinel_password"},
	{"NOAUTH", "the server needs a password: put it in the URL, as in redis://:password@host"},
	{"WRONGPASS", "the user or password is wrong: correct it, and " + encodeHint},
	{"cluster support disabled", "the server is not part of a cluster: use a redis:// URL"},
	{"not allowed in cluster mode", useCluster},
	{"unknown command 'select'", useSentinel},
	{"unknown command 'cluster'", useSentinel},
	{"DB index is out of range", "use a lower database number"},
	{"unknown authority", "give the authority's certificate as tls_ca"},
	{"x509:", "connect under a name that the certificate has, or give one as tls_server_name"},
	{"tls:", checkTLS},
	{"EOF", checkTLS},
	{"connection reset", checkTLS},
	{"broken pipe", checkTLS},
}

// explain adds the likely fix to a failure to connect.
func explain(err error) error {
	text := err.Error()
	// A server without AUTH or HELLO quotes the arguments of the command that it does not know.
	if before, _, quotes := strings.Cut(text, ", with args beginning with"); quotes {
		text, err = before, errors.New(before)
	}
	for _, a := range advice {
		if strings.Contains(text, a.symptom) {
			return fmt.Errorf("%s (%w)", a.fix, err)
		}
	}
	if _, ok := errors.AsType[net.Error](err); ok {
		return fmt.Errorf("no answer: check the address, that the server is running, and whether it uses TLS (%w)", err)
	}
	return err
}
