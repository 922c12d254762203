package main

import (
	"os"
	"slices"
	"strings"

	"github.com/shirou/gopsutil/v4/process"
)

// runningServes returns the processes of `sluice serve` that run from this executable with our variables. A container has one.
func runningServes() []*process.Process {
	self, _ := os.Executable()
	all, _ := process.Processes() // one that cannot be looked at is not ours
	return slices.DeleteFunc(all, func(p *process.Process) bool {
		if executable, _ := p.Exe(); executable != self {
			return true
		}
		args, _ := p.CmdlineSlice()
		variables, _ := p.Environ()
		return len(args) < 2 || args[1] != "serve" || !slices.Equal(addressVariables(variables), addressVariables(os.Environ()))
	})
}

// addressVariables picks the variables that say where a gateway listens.
func addressVariables(variables []string) []string {
	slices.Sort(variables)
	return slices.DeleteFunc(variables, func(variable string) bool {
		return !strings.HasPrefix(variable, listenVariable+"=") && !strings.HasPrefix(variable, configVariable+"=")
	})
}
