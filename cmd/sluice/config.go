package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"

	"github.com/alecthomas/kong"
	"go.yaml.in/yaml/v3"

	"github.com/sluice/sluice/gateway"
	"github.com/sluice/sluice/internal/stray"
)

// ConfigFile gives a command the --config flag.
type ConfigFile struct {
	Config configPath `placeholder:"PATH" help:"A YAML file of settings. Its keys are these flags' names, and grants and channels."`

	file fileSettings
}

type configPath string

type fileSettings struct {
	Grants   gateway.Grants       `yaml:"grants"`
	Channels []gateway.Rule       `yaml:"channels"`
	Flags    map[string]yaml.Node `yaml:",inline"`

	written bool // the file has more than space and comments
}

// BeforeResolve has kong take from the file what neither a flag nor a variable gives.
func (c *ConfigFile) BeforeResolve(ctx *kong.Context, files files) error {
	i := slices.IndexFunc(ctx.Flags(), func(flag *kong.Flag) bool { return flag.Name == "config" })
	path := fmt.Sprint(ctx.FlagValue(ctx.Flags()[i]))
	if path == "" {
		return nil
	}
	if err := stray.Check(path); err != nil {
		return fmt.Errorf("config: %w", err)
	}
	text, err := files.read(path)
	if err != nil {
		return fmt.Errorf("config: %w", err)
	}
	if err := c.file.decode(text, ctx.Model); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	ctx.AddResolver(kong.ResolverFunc(func(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
		node, written := c.file.Flags[flag.Name]
		if !written || node.ShortTag() == "!!null" || inEnvironment(flag) {
			return nil, nil
		}
		if !flag.IsSlice() {
			var value string
			if node.Decode(&value) != nil {
				return nil, fmt.Errorf("%s: line %d: this takes one value", path, node.Line)
			}
			return value, nil
		}
		if node.Kind == yaml.ScalarNode {
			return []any{node.Value}, nil
		}
		var values []string
		if node.Decode(&values) != nil {
			return nil, fmt.Errorf("%s: line %d: this takes a list of values", path, node.Line)
		}
		list := make([]any, len(values))
		for i, value := range values {
			list[i] = value
		}
		return list, nil
	}))
	return nil
}

func inEnvironment(flag *kong.Flag) bool {
	return slices.ContainsFunc(flag.Envs, func(name string) bool { return os.Getenv(name) != "" })
}

// explainYAMLError puts the YAML library's errors about Go types in the file's own terms.
func explainYAMLError(message string) string {
	const found = "cannot unmarshal !!\\w+ ?(`[^`]*`)? into "
	for _, rewrite := range [][2]string{
		{`field (\S+) not found in type \S+`, `there is no key "$1" here`},
		{found + `time\.Duration`, "ttl $1 is not a time such as 90s, 10m or 24h"},
		{found + `int`, "keep $1 is not a whole number"},
		{found + `bool`, "$1 is not true or false"},
		{found + `\[\]\S+`, "a list belongs here, in brackets or with dashes"},
		{found + `string`, "one value belongs here"},
		{found + `\S+`, "keys and values belong here"},
	} {
		message = regexp.MustCompile(rewrite[0]).ReplaceAllString(message, rewrite[1])
	}
	return message
}

// decode is strict, since a misspelt limit or grant that is ignored is worse than a refusal to start.
func (f *fileSettings) decode(text []byte, app *kong.Application) error {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(f); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		if wrong, is := errors.AsType[*yaml.TypeError](err); is {
			return errors.New(explainYAMLError(wrong.Errors[0]))
		}
		return err
	}
	f.written = true
	var second any
	if err := decoder.Decode(&second); second != nil || err != nil && !errors.Is(err, io.EOF) {
		return errors.New("it holds more than one YAML document")
	}
	serve := app.Children[slices.IndexFunc(app.Children, func(command *kong.Node) bool { return command.Name == "serve" })]
	for key, node := range f.Flags {
		if key == "config" || !slices.ContainsFunc(serve.Flags, func(flag *kong.Flag) bool { return flag.Name == key }) {
			return fmt.Errorf("line %d: there is no setting %q; keys are the flags of `sluice serve --help`, in lower case", node.Line, key)
		}
	}
	return nil
}
