// Package scaffold writes a new service, for "eilbote new".
package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"go/token"
	"io"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/module"
)

const (
	frameworkModule = "github.com/eilbote/eilbote"
	maxNameLength   = 40
)

// Options describe a service. Only Name is required.
type Options struct {
	Name   string
	Module string    // default example.com/Name
	Dir    string    // missing or empty; default ./Name
	Source string    // of the framework: a checkout, or a git URL with an optional #ref; default this program's version
	Output io.Writer // for progress; default none
}

// An OptionError says that Options are at fault, not a tool or the network.
type OptionError struct{ error }

func invalid(format string, args ...any) error { return OptionError{fmt.Errorf(format, args...)} }

// Create writes a service and resolves its dependencies. If it fails, it removes what it wrote.
func Create(ctx context.Context, o Options) (err error) {
	s := service{Name: o.Name, Module: cmp.Or(o.Module, "example.com/"+o.Name)}
	if err := s.validate(); err != nil {
		return err
	}
	if _, err := exec.LookPath("go"); err != nil {
		return fmt.Errorf("%w: install Go from https://go.dev/dl", err)
	}
	dir, undo, err := claim(cmp.Or(o.Dir, o.Name))
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, undo())
		}
	}()

	p := project{dir: dir, output: cmp.Or(o.Output, io.Discard)}
	if s.framework, err = p.addFramework(ctx, o.Source); err != nil {
		return err
	}
	if err := p.render(s); err != nil {
		return err
	}
	p.say("Resolving dependencies")
	if _, err := run(ctx, dir, "go", "mod", "tidy"); err != nil {
		return fmt.Errorf("resolve dependencies: %w", err)
	}
	return nil
}

// A project is the folder being written.
type project struct {
	dir    string
	output io.Writer
}

func (p project) say(format string, args ...any) { fmt.Fprintf(p.output, format+"\n", args...) }

// A service is what the templates are filled with.
type service struct {
	Name, Module string
	framework
}

// Package is the name of the root package.
func (s service) Package() string { return strings.NewReplacer("-", "", "_", "").Replace(s.Name) }

// Variable is the environment variable that names the database.
func (s service) Variable() string {
	return strings.ToUpper(strings.ReplaceAll(s.Name, "-", "_")) + "_DATABASE"
}

var (
	validName = regexp.MustCompile(`^[a-z][a-z0-9]*([-_][a-z0-9]+)*$`)
	// The go command gives these a meaning as a package or a folder, and SQLite keeps tables named sqlite_* to itself.
	reservedNames = []string{"main", "init", "documentation", "internal", "vendor", "testdata", "sqlite"}
)

func (s service) validate() error {
	switch {
	case len(s.Name) > maxNameLength:
		return invalid("the name has %d bytes: use at most %d", len(s.Name), maxNameLength)
	case !validName.MatchString(s.Name):
		return invalid("%q cannot name a service: use lower-case letters and digits, starting with a letter, "+
			"and - or _ between words, as in order-mailer (--dir sets the folder, --module the module path)", s.Name)
	case token.IsKeyword(s.Package()), slices.Contains(reservedNames, s.Package()), module.CheckImportPath(s.Name) != nil:
		return invalid("the name %q is reserved: choose another, such as %s-service", s.Name, s.Name)
	case s.Module == frameworkModule:
		return invalid("--module is the framework's own path: choose another, such as example.com/%s", s.Name)
	}
	if bad, ok := errors.AsType[*module.InvalidPathError](module.CheckImportPath(s.Module)); ok {
		return invalid("--module is not a module path (%w): write one such as example.com/team/%s", bad.Err, s.Name)
	}
	return nil
}
