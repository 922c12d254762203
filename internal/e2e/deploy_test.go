//go:build unix

package e2e

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/sluice/sluice/internal/gatewaytest"
)

func TestTheDashboardAndAlertsNameRealMetrics(t *testing.T) {
	page := serve(t).get(http.StatusOK, "/metrics", gatewaytest.Admin())
	series := regexp.MustCompile(`\b(?:sluice|process|go)_\w+(?:\{(?:reason|limit)="\w+"\})?`)
	for _, name := range []string{"grafana-dashboard.json", "prometheus-alerts.yaml"} {
		text := read(t, root+"/deploy/"+name)
		must(t, yaml.Unmarshal([]byte(text), new(map[string]any)))
		named := series.FindAllString(text, -1)
		if len(named) == 0 {
			t.Errorf("%s names no metric", name)
		}
		for _, metric := range named {
			if !strings.Contains(page, "\n"+metric+" ") && !strings.Contains(page, "\n"+metric+"{") {
				t.Errorf("%s names %s, which the gateway does not have", name, metric)
			}
		}
	}
}

func TestTheManualListsEveryMetricAndCloseReason(t *testing.T) {
	page, manual := serve(t).get(http.StatusOK, "/metrics", gatewaytest.Admin()), read(t, root+"/docs/operations.md")
	wantText(t, page, "# TYPE sluice_sessions ", closes("drain"))
	for _, found := range regexp.MustCompile(`# TYPE (sluice_\w+)|reason="(\w+)"`).FindAllStringSubmatch(page, -1) {
		if name := found[1] + found[2]; !regexp.MustCompile("(?m)^\\|[^|]* `" + name + "`").MatchString(manual) {
			t.Errorf("docs/operations.md has no row for %s", name)
		}
	}
}
