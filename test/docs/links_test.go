package docs_test

import (
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

func TestLinksResolve(t *testing.T) {
	t.Parallel()
	for _, fault := range brokenLinks(t, repository) {
		t.Error(fault)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	t.Parallel()
	require.Equal(t, []string{
		"README.md:3: gone.md: no such file",
		"README.md:5: docs/a.md#use-2: no such heading",
		"README.md:7: gone.png: no such file",
	}, brokenLinks(t, fstest.MapFS{
		"README.md": {Data: []byte("[a](docs/a.md#the-txrun-call) [b](docs/a.md#use-1) [c](https://example.com) `[d](code)`\n\n" +
			"[e](gone.md)\n\n[f](docs/a.md#use-2)\n\n<img src=\"gone.png\">\n")},
		"docs/a.md":     {Data: []byte("# The `tx.Run` call\n## Use\n## Use\n[up](../README.md) [here](#use) [folder](../docs/)\n")},
		"template/a.md": {Data: []byte("[a](gone.md)\n")},
	}))
}

func brokenLinks(t *testing.T, files fs.FS) (faults []string) {
	t.Helper()
	pages := readPages(t, files)
	for _, p := range pages {
		for _, link := range p.links {
			if problem := follow(files, pages, link); problem != "" {
				faults = append(faults, fmt.Sprintf("%s: %s: %s", link, link.text, problem))
			}
		}
	}
	slices.Sort(faults)
	return faults
}

// follow returns what is wrong with a link, if it is a relative one.
func follow(files fs.FS, pages map[string]*page, link fragment) string {
	u, err := url.Parse(link.text)
	if err != nil {
		return "not a URL"
	}
	if u.Scheme != "" || u.Host != "" {
		return ""
	}
	target := link.file
	if path.IsAbs(u.Path) {
		target = path.Join(".", u.Path)
	} else if u.Path != "" {
		target = path.Join(path.Dir(link.file), u.Path)
	}
	if _, err := fs.Stat(files, target); err != nil {
		return "no such file"
	}
	if p, ok := pages[target]; ok && u.Fragment != "" && !p.anchors[u.Fragment] {
		return "no such heading"
	}
	return ""
}
