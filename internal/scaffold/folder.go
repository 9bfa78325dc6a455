package scaffold

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// claim makes sure that a folder exists and is empty, and returns its absolute path.
// Undo empties it again, and removes the folders that claim made.
func claim(name string) (dir string, undo func() error, err error) {
	if dir, err = filepath.Abs(name); err != nil {
		return "", nil, err
	}
	switch entries, err := os.ReadDir(dir); {
	case len(entries) > 0:
		return "", nil, invalid("the folder %s is not empty: choose another name, or another folder with --dir", name)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return "", nil, invalid("%w: choose another folder with --dir", err)
	}
	var made []string // innermost first
	for path := dir; isMissing(path) && path != filepath.Dir(path); path = filepath.Dir(path) {
		made = append(made, path)
	}
	removeMade := func() {
		for _, path := range made {
			_ = os.Remove(path) // it stays if someone else has put something in it
		}
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		removeMade()
		return "", nil, invalid("%w: choose another folder with --dir", err)
	}
	return dir, func() error {
		defer removeMade()
		entries, err := os.ReadDir(dir)
		for _, entry := range entries {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
		return err
	}, nil
}

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// write creates a file, named by a slash-separated path inside the project, and its folders.
func (p project) write(name string, content []byte) error {
	path := filepath.Join(p.dir, filepath.FromSlash(name))
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o666)
}
