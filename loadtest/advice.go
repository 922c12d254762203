package loadtest

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/loadtest/internal/client"
)

// limitAdvice explains an error that means a limit on connections. For any other it returns "".
func limitAdvice(err error, wanted int) string {
	closed, _ := errors.AsType[client.Closed](err)
	refusal, _ := errors.AsType[wire.Refusal](err)
	descriptors := (wanted + wanted/14 + 128 + 999) / 1000 * 1000 // a gateway keeps a sixteenth of its limit free
	switch {
	case errors.Is(err, syscall.EMFILE):
		return fmt.Sprintf("The generator reached its limit of open files, and each connection needs one. "+
			"Raise it with `ulimit -n %d` (in Docker, --ulimit nofile=%[1]d).", descriptors)
	case errors.Is(err, syscall.ENFILE):
		return "This machine reached its limit of open files. On Linux, raise it with `sysctl fs.file-max`."
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return "This machine ran out of local ports, and each connection to one address needs its own. On Linux, widen the range with " +
			"`sysctl net.ipv4.ip_local_port_range=\"1024 65535\"`. For more than that, run generators on several machines."
	case strings.Contains(closed.Reason+refusal.Message, "max-user-connections"):
		return "The gateway reached max-user-connections, since one token is one user. Use a token that was made with --backend or --admin."
	case closed.Code == codeTooMany:
		return fmt.Sprintf("The gateway reached max-connections, which always stays below its limit of open files. "+
			"Raise that with `ulimit -n %d` (in Docker, --ulimit nofile=%[1]d).", descriptors)
	}
	return ""
}

func (r *run) withAdvice(err error) error {
	refusal, _ := errors.AsType[wire.Refusal](err)
	switch {
	case refusal.Code == "unauthorized" && r.target.PID == 0:
		return fmt.Errorf("%w (give the gateway's jwt-secret, jwt-issuer and jwt-audience, or --token)", err)
	case refusal.Code == "forbidden":
		return fmt.Errorf("%w (the test uses channels that begin with %q; see --prefix)", err, r.plan.Prefix)
	case refusal.Code == "not_found":
		return fmt.Errorf("%w (--url is the gateway's base URL, without /ws)", err)
	case refusal.Code == "rate_limited":
		return fmt.Errorf("%w (a --token must be made with --backend or --admin)", err)
	}
	return err
}
