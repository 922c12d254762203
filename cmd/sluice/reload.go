package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"syscall"
)

// A reloadCommand stands in for kill, which the image does not have.
type reloadCommand struct{}

func (reloadCommand) Help() string {
	return `It sends SIGHUP to the one serve that runs from this executable, with the same SLUICE_LISTEN and SLUICE_CONFIG. It is meant for Linux.

Example:

    sluice check && sluice reload`
}

func (reloadCommand) Run() error {
	found := runningServes()
	if len(found) != 1 {
		return fmt.Errorf("found %d gateways that run from this executable with the same %s and %s: send SIGHUP to the one that you mean",
			len(found), listenVariable, configVariable)
	}
	if err := found[0].SendSignal(syscall.SIGHUP); err != nil {
		return fmt.Errorf("process %d: %w", found[0].Pid, err)
	}
	_, err := fmt.Printf("Sent SIGHUP to process %d. Its log says whether the settings were reloaded.\n", found[0].Pid)
	return err
}

func (n *node) reloadOn(hangUps <-chan os.Signal) {
	for range hangUps {
		if err := n.reload(); err != nil {
			n.log.Error("the settings were not reloaded, and the old ones stand", "cause", err.Error())
		} else {
			n.log.Info("the settings were reloaded")
		}
	}
}

func (n *node) reload() error {
	cli, _, err := parse(os.Args[1:])
	if err != nil {
		return err
	}
	s, old := &cli.Serve.Settings, n.settings
	if old.file.written && !s.file.written {
		return fmt.Errorf("%s: the file is empty; to have no settings in it, write {}", s.Config)
	}
	certificate, err := s.load(cli.files)
	if err != nil {
		return err
	}
	if err := cli.files.checkComplete(n.files); err != nil {
		return err
	}
	if !maps.Equal(s.addresses(), old.addresses()) || (s.TLSCert == "") != (old.TLSCert == "") || s.LogFormat != old.LogFormat {
		return errors.New("the addresses, whether TLS is on, and log-format change only with a restart")
	}
	if n.draining.Load() {
		return errors.New("the node is draining")
	}
	if err := n.gateway.Reload(s.options(n.log)); err != nil {
		return err
	}
	n.settings, n.files = s, cli.files
	n.certificate.Store(certificate)
	logLevel.Set(s.LogLevel)
	return nil
}
