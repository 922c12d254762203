package main

import (
	"archive/zip"
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
)

// The test of a whole release builds only for the host, and so never makes the archive for Windows.
func TestAZipHoldsTheBinaryAndTheManual(t *testing.T) {
	t.Chdir("../..")
	binary := filepath.Join(t.TempDir(), "sluice.exe")
	if err := os.WriteFile(binary, []byte("MZ"), 0o600); err != nil {
		t.Fatal(err)
	}
	files, err := contents("top", binary)
	if err != nil {
		t.Fatal(err)
	}
	var packed bytes.Buffer
	if err := packZip(&packed, files); err != nil {
		t.Fatal(err)
	}
	archive, err := zip.NewReader(bytes.NewReader(packed.Bytes()), int64(packed.Len()))
	if err == nil {
		err = fstest.TestFS(archive, "top/sluice.exe", "top/docs/install.md", "top/deploy/nginx.conf", "top/examples/chat/start.js")
	}
	if err != nil {
		t.Fatal(err)
	}
}
