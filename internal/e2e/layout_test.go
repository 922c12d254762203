//go:build unix

package e2e

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/sluice/sluice/"

// layout has a row for each package that is not for tests. In a list, * stands for any text.
var layout = map[string]struct {
	imports    string // all of ours that it may import, besides internal/{bufpool,descriptors,stray}
	neverLinks string // directly or not
}{
	"cmd/sluice": {imports: "cmd/sluice/internal/* gateway auth loadtest internal/wire"},
	"gateway": {imports: "gateway/internal/* hub hub/* auth web internal/wire",
		neverLinks: "*/kong */gopsutil/* *yaml* */go-humanize */hdrhistogram-go */go-redis/* net/http/pprof testing"},

	"gateway/internal/ws":        {imports: protocolImports + " internal/wire gateway/internal/httpconn gateway/internal/jsonproto"},
	"gateway/internal/sse":       {imports: protocolImports + " internal/wire gateway/internal/httpconn gateway/internal/jsonproto"},
	"gateway/internal/jsonproto": {imports: "gateway/internal/session hub hub/engine internal/wire", neverLinks: "*/websocket"},
	"gateway/internal/fallback":  {imports: protocolImports + " internal/wire gateway/internal/sse gateway/internal/jsonproto"},
	"gateway/internal/hooks":     {imports: "auth hub/engine"},
	"gateway/internal/rooms":     {imports: "gateway/internal/session gateway/internal/hooks auth hub/queue hub/engine"},
	"gateway/internal/peers":     {imports: "gateway/internal/session hub/engine"},
	"gateway/internal/httpconn":  {imports: "gateway/internal/socket hub/queue"},
	"gateway/internal/resp":      {imports: protocolImports, neverLinks: "*/websocket"},
	"gateway/internal/session":   {imports: "auth hub hub/queue hub/engine hub/glob", neverLinks: "*/websocket */echo/*"},
	"gateway/internal/socket":    {neverLinks: "net/http"},
	"gateway/internal/arena":     {},
	"auth":                       {imports: "hub/glob"},

	"hub":                 {imports: "hub/queue hub/engine hub/glob", neverLinks: "net */jwt/*"},
	"hub/queue":           {neverLinks: "net internal/descriptors internal/stray"},
	"hub/engine":          {imports: "hub/glob", neverLinks: "net"},
	"hub/engine/local":    {imports: "hub/engine hub/glob", neverLinks: "net"},
	"hub/engine/statedir": {imports: "hub/engine hub/engine/local"},
	"hub/engine/redis":    {imports: "hub/engine hub/glob"},
	"hub/glob":            {},

	"loadtest":                 {imports: "loadtest/internal/* auth internal/wire"},
	"loadtest/internal/client": {imports: "internal/wire"},
	"loadtest/internal/report": {},
	"loadtest/internal/stamp":  {},

	"cmd/sluice/internal/why": {},

	"web":                  {},
	"internal/dist":        {},
	"internal/wire":        {},
	"internal/bufpool":     {},
	"internal/descriptors": {},
	"internal/stray":       {},
}

const (
	protocolImports = "gateway/internal/session gateway/internal/socket gateway/internal/arena hub hub/queue hub/engine hub/glob"
	utilities       = "internal/bufpool internal/descriptors internal/stray"
	forTests        = "internal/e2e *internal/*test"
	public          = "auth cmd/sluice gateway hub hub/engine hub/engine/local hub/engine/redis hub/engine/statedir hub/glob hub/queue loadtest web"
)

func listed(list, path string) bool {
	pattern := strings.NewReplacer(" ", "|", `\*`, ".*").Replace(regexp.QuoteMeta(list))
	return regexp.MustCompile("^(" + pattern + ")$").MatchString(strings.TrimPrefix(path, module))
}

func TestTheLayoutHolds(t *testing.T) {
	text, err := exec.Command("go", "list", "-json=ImportPath,Dir,Imports,Deps", root+"/...").Output()
	must(t, err)
	unseen, exported := maps.Clone(layout), []string{}
	for packages := json.NewDecoder(strings.NewReader(string(text))); packages.More(); {
		var p struct {
			ImportPath, Dir string
			Imports, Deps   []string
		}
		must(t, packages.Decode(&p))
		_, err := os.ReadDir(p.Dir) // so that a change there voids this test's cached result
		must(t, err)
		name := strings.TrimPrefix(p.ImportPath, module)
		if !slices.Contains(strings.Split(name, "/"), "internal") {
			exported = append(exported, name)
		}
		if listed(forTests, name) {
			continue
		}
		row, known := layout[name]
		if delete(unseen, name); !known {
			t.Errorf("%s has no row in the layout", name)
		}
		for _, path := range p.Imports {
			if strings.HasPrefix(path, module) && (!listed(row.imports+" "+utilities, path) || listed(forTests, path)) {
				t.Errorf("%s must not import %s", name, path)
			}
		}
		for _, path := range p.Deps {
			if listed(row.neverLinks, path) {
				t.Errorf("%s must not link %s", name, path)
			}
		}
	}
	for name := range unseen {
		t.Errorf("the layout has a row for %s, which does not exist", name)
	}
	slices.Sort(exported)
	want(t, "the public packages", strings.Join(exported, " "), public)
}
