package main

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing/fstest"
	"time"
)

// leftOut is what working on the example leaves in its folder, and what only the checkout needs.
var leftOut = []string{"node_modules", "dist", "sluice-state", "biome.json"}

// contents returns an archive's files, under the folder top. Their modes and times do not depend on the checkout.
func contents(top, binary string) (fs.FS, error) {
	files, stamp := fstest.MapFS{}, time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	add := func(name, source string, mode fs.FileMode) (err error) {
		file := &fstest.MapFile{Mode: mode, ModTime: stamp}
		if files[path.Join(top, name)] = file; !mode.IsDir() {
			file.Data, err = os.ReadFile(source)
		}
		return err
	}
	err := errors.Join(add(".", "", fs.ModeDir|0o755), add(filepath.Base(binary), binary, 0o755))
	for _, root := range []string{"README.md", "CHANGELOG.md", "docs", "deploy", "examples"} {
		err = errors.Join(err, fs.WalkDir(os.DirFS("."), root, func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case slices.Contains(leftOut, entry.Name()) && entry.IsDir():
				return fs.SkipDir
			case slices.Contains(leftOut, entry.Name()):
				return nil
			case entry.IsDir():
				return add(name, "", fs.ModeDir|0o755)
			}
			return add(name, name, 0o644)
		}))
	}
	return files, err
}

func packTar(w io.Writer, files fs.FS) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	return errors.Join(archive.AddFS(files), archive.Close(), compressed.Close())
}

func packZip(w io.Writer, files fs.FS) error {
	archive := zip.NewWriter(w)
	return errors.Join(archive.AddFS(files), archive.Close())
}
