package settings

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes = 1 << 20

// readText returns a file as UTF-8 with plain line ends. Bytes that do not
// decode become U+FFFD, which is harmless in a comment and refused elsewhere.
func readText(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxFileBytes {
		return "", fmt.Errorf("%s is larger than 1 MiB", path)
	}

	unmarked := unicode.UTF8
	switch {
	case len(data) < 2:
	case data[1] == 0:
		unmarked = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case data[0] == 0:
		unmarked = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(unmarked.NewDecoder()), data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	text := strings.ToValidUTF8(string(data), "\uFFFD")
	// Files that were appended to each other have byte-order marks inside, and
	// DOS tools end theirs with Ctrl-Z.
	return strings.NewReplacer("\r\n", "\n", "\r", "\n", "\uFEFF", "", "\x1a", "").Replace(text), nil
}
