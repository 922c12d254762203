// Dist builds a release, for `make dist`: an archive for each target, the npm tarball, and their checksums.
// The same source, Go and npm give the same bytes, which tar and zip would not on every system.
//
//	go run ./internal/dist FOLDER OS/ARCH...
package main

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const versionVariable = "github.com/sluice/sluice/gateway.version"

func main() {
	if err := release(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func release(args []string) error {
	if len(args) < 2 {
		return errors.New("give a folder and at least one target, such as linux/amd64")
	}
	folder, err := filepath.Abs(args[0])
	if err != nil {
		return err
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	version, err := readVersion()
	if err != nil {
		return err
	}
	if err := run(exec.Command("npm", "pack", "./web", "--loglevel=warn", "--pack-destination", folder)); err != nil {
		return err
	}
	names := []string{"sluice-client-" + version + ".tgz"}
	for _, target := range args[1:] {
		name, err := buildArchive(folder, version, target)
		if err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
		fmt.Println(name)
		names = append(names, name)
	}
	return writeChecksums(folder, names)
}

// readVersion takes the client's version for the gateway's too, so that it is written in one place.
func readVersion() (string, error) {
	var manifest struct{ Version string }
	text, err := os.ReadFile("web/package.json")
	if err == nil {
		err = json.Unmarshal(text, &manifest)
	}
	return manifest.Version, err
}

func buildArchive(folder, version, target string) (name string, err error) {
	system, arch, _ := strings.Cut(target, "/")
	if system == "" || arch == "" {
		return "", errors.New("a target is a system and an architecture, such as linux/amd64")
	}
	binary, suffix, pack := "sluice", ".tar.gz", packTar
	if system == "windows" {
		binary, suffix, pack = "sluice.exe", ".zip", packZip
	}
	scratch, err := os.MkdirTemp("", "sluice-dist-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	built := filepath.Join(scratch, binary)
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -X "+versionVariable+"="+version, "-o", built, "./cmd/sluice")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch)
	if err := run(build); err != nil {
		return "", err
	}

	top := fmt.Sprintf("sluice-%s-%s-%s", version, system, arch)
	files, err := contents(top, built)
	if err != nil {
		return "", err
	}
	archive, err := os.Create(filepath.Join(folder, top+suffix))
	if err != nil {
		return "", err
	}
	return top + suffix, errors.Join(pack(archive, files), archive.Close())
}

// writeChecksums writes the form that `sha256sum -c` reads.
func writeChecksums(folder string, names []string) error {
	var list []byte
	for _, name := range slices.Sorted(slices.Values(names)) {
		data, err := os.ReadFile(filepath.Join(folder, name))
		if err != nil {
			return err
		}
		list = fmt.Appendf(list, "%x  %s\n", sha256.Sum256(data), name)
	}
	return os.WriteFile(filepath.Join(folder, "SHA256SUMS"), list, 0o644)
}

func run(command *exec.Cmd) error {
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	if err := command.Run(); err != nil {
		return fmt.Errorf("%s: %w", strings.Join(command.Args[:2], " "), err)
	}
	return nil
}
