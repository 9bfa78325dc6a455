package store

import (
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// luaArgument matches "name = ARGV[1]", "name = tonumber(ARGV[a + 1])" and "rest = 2".
var luaArgument = regexp.MustCompile(`(\w+) = (?:tonumber\()?ARGV\[(?:a \+ )?(\d+)\]|(rest) = (?:a \+ )?(\d+)`)

func TestGoAndLuaAgreeOnEveryLayout(t *testing.T) {
	t.Parallel()
	for _, c := range contracts {
		if c.layout == nil {
			continue
		}
		want := goPositions(c.layout)
		if c.script == commitScript {
			want["rest"] = len(want) + 1 // the definitions
		}
		require.Equal(t, want, luaPositions(t, c.script, `local args = \{`), c.script.name)
		own := c.script.source()
		if c.script == ingestScript {
			require.Contains(t, own, commitScript.source())
			own = strings.Replace(own, commitScript.source(), "", 1)
		}
		require.Len(t, regexp.MustCompile(`ARGV\[\d+\]`).FindAllString(own, -1), len(want)-min(1, want["rest"]),
			"%s reads an argument by its number outside args", c.script.name)
	}
	for kind, layout := range map[string]any{"unit": unitDefinition{}, "hold": holdDefinition{}, "shard": shardDefinition{}, "plan": planDefinition{}, "firing": firingDefinition{}} {
		require.Equal(t, goPositions(layout), luaPositions(t, commitScript, `function read_`+kind+`\(a\)`), kind)
	}
}

func goPositions(layout any) map[string]int {
	positions := map[string]int{}
	for i, field := range reflect.VisibleFields(reflect.TypeOf(layout)) {
		if field.Type.Kind() == reflect.Slice {
			positions["rest"] = i + 1
			break
		}
		positions[strings.ToLower(field.Name)] = i + 1
	}
	return positions
}

// luaPositions reads the table that follows start.
func luaPositions(t *testing.T, sc *script, start string) map[string]int {
	t.Helper()
	positions := map[string]int{}
	for _, m := range luaArgument.FindAllStringSubmatch(regexp.MustCompile(start+`[^}]*`).FindString(sc.source()), -1) {
		n, err := strconv.Atoi(m[2] + m[4])
		require.NoError(t, err)
		positions[strings.ReplaceAll(m[1]+m[3], "_", "")] = n
	}
	return positions
}
