package scaffold

import (
	"bytes"
	"embed"
	"io/fs"
	"strings"
	"text/template"
)

//go:embed all:template
var templates embed.FS

// render writes a file for each template, under its path without ".tmpl" and with the service's name for NAME.
func (p project) render(s service) error {
	return fs.WalkDir(templates, "template", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		t, err := template.ParseFS(templates, path)
		if err != nil {
			return err
		}
		var content bytes.Buffer
		if err := t.Execute(&content, s); err != nil {
			return err
		}
		name := strings.TrimSuffix(strings.TrimPrefix(path, "template/"), ".tmpl")
		return p.write(strings.Replace(name, "/NAME/", "/"+s.Name+"/", 1), content.Bytes())
	})
}
