// Package docs_test keeps the Markdown files true to the code.
package docs_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

const root = "../.."

var (
	repository = os.DirFS(root)

	// Templates are checked by the tests of what they generate.
	ignoredFolder = regexp.MustCompile(`^(\.git|node_modules|dist|templates?)$`)
	goLanguage    = regexp.MustCompile(`(?i)^go(lang)?\b`)
	htmlLink      = regexp.MustCompile(`\b(?:href|src|srcset)="([^"]+)"`)
	htmlAnchor    = regexp.MustCompile(`\b(?:id|name)="([^"]+)"`)
	notInAnchor   = regexp.MustCompile(`[^\pL\pN_ -]`)
)

// A page is what the tests need of a Markdown file.
type page struct {
	snippets []fragment // its Go code blocks
	links    []fragment
	anchors  map[string]bool
}

type fragment struct {
	file string
	line int
	text string
}

func (f fragment) String() string { return fmt.Sprintf("%s:%d", f.file, f.line) }

// readAll returns the files with an extension, by path.
func readAll(t *testing.T, files fs.FS, ext string) map[string][]byte {
	t.Helper()
	all := map[string][]byte{}
	require.NoError(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && ignoredFolder.MatchString(entry.Name()):
			return fs.SkipDir
		case !entry.IsDir() && path.Ext(name) == ext:
			all[name], err = fs.ReadFile(files, name)
		}
		return err
	}))
	require.NotEmpty(t, all, "%s files", ext)
	return all
}

func readPages(t *testing.T, files fs.FS) map[string]*page {
	t.Helper()
	pages := map[string]*page{}
	for name, source := range readAll(t, files, ".md") {
		pages[name] = parse(name, source)
	}
	return pages
}

func parse(name string, source []byte) *page {
	p := &page{anchors: map[string]bool{}}
	line := 1 // of the block being read
	link := func(target string) { p.links = append(p.links, fragment{name, line, target}) }
	html := func(markup []byte) {
		for _, m := range htmlLink.FindAllSubmatch(markup, -1) {
			link(string(m[1]))
		}
		for _, m := range htmlAnchor.FindAllSubmatch(markup, -1) {
			p.anchors[string(m[1])] = true
		}
	}
	document := goldmark.New(goldmark.WithExtensions(extension.GFM)).Parser().Parse(text.NewReader(source))
	visit(document, func(node ast.Node) {
		if node.Type() == ast.TypeBlock && node.Lines().Len() > 0 {
			line = 1 + bytes.Count(source[:node.Lines().At(0).Start], []byte("\n"))
		}
		switch n := node.(type) {
		case *ast.FencedCodeBlock:
			if goLanguage.Match(n.Language(source)) {
				p.snippets = append(p.snippets, fragment{name, line, string(n.Lines().Value(source))})
			}
		case *ast.Heading:
			p.addHeading(n, source)
		case *ast.Link:
			link(string(n.Destination))
		case *ast.Image:
			link(string(n.Destination))
		case *ast.HTMLBlock:
			html(n.Lines().Value(source))
		case *ast.RawHTML:
			html(n.Segments.Value(source))
		}
	})
	return p
}

// addHeading adds the anchor that GitHub gives a heading.
func (p *page) addHeading(heading ast.Node, source []byte) {
	var title strings.Builder
	visit(heading, func(node ast.Node) {
		if words, ok := node.(*ast.Text); ok {
			title.Write(words.Value(source))
		}
	})
	base := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title.String()), ""), " ", "-")
	anchor := base
	for n := 1; p.anchors[anchor]; n++ {
		anchor = fmt.Sprintf("%s-%d", base, n)
	}
	p.anchors[anchor] = true
}

func visit(node ast.Node, do func(ast.Node)) {
	do(node)
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		visit(child, do)
	}
}
