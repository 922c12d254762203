package resp

import (
	"regexp"
	"strings"
)

// broadcastScript matches the one script that EVAL takes, however it is indented. Its first argument is a payload, and the others are channels.
var broadcastScript = regexp.MustCompile(`^\s*for i = 2, #ARGV do\s+redis\.call\('publish', ARGV\[i\], ARGV\[1\]\)\s+end\s*$`)

// parseBroadcast reads the arguments of EVAL.
func (c *connection) parseBroadcast(args [][]byte) (payload []byte, channels [][]byte, err error) {
	if !broadcastScript.Match(args[0]) {
		// phpredis keeps this error from its caller, so the operator is told too.
		c.port.scriptWarning.Do(func() {
			c.port.Log.Warn("the Redis-protocol port refused a script that is not Laravel's broadcast", "user", c.Identity().User)
		})
		return nil, nil, errorf("ERR EVAL runs only Laravel's broadcast script, since Sluice has no Lua, and this one begins with '%s'", excerpt(args[0]))
	}
	keys, valid := parseInteger(args[1])
	switch args = args[2:]; {
	case !valid:
		return nil, nil, errNotInteger
	case keys < 0:
		return nil, nil, redisError("ERR Number of keys can't be negative")
	case keys > int64(len(args)):
		return nil, nil, redisError("ERR Number of keys can't be greater than number of args")
	case keys == int64(len(args)):
		return nil, nil, nil
	}
	payload, channels = args[keys], args[keys+1:]
	for _, channel := range channels {
		if err := c.CheckPublish(channel); err != nil {
			return nil, nil, raised(err)
		}
	}
	return payload, channels, nil
}

func (c *connection) mayBroadcast(args [][]byte) error {
	_, _, err := c.parseBroadcast(args)
	return err
}

func (c *connection) broadcast(args [][]byte) error {
	payload, channels, err := c.parseBroadcast(args)
	if err != nil {
		return err
	}
	if err := c.PublishToEach(channels, payload); err != nil {
		return raised(err)
	}
	r := c.reply()
	r.raw(r.null)
	return nil
}

// raised rewords an error so that phpredis throws it. For one that begins with ERR it returns false, which Laravel ignores.
func raised(err error) error {
	if cause, ignored := strings.CutPrefix(describe(err), "ERR "); ignored {
		return reword(err, "FAILED "+cause)
	}
	return err
}
