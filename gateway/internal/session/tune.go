package session

import (
	"encoding"
)

// The settings that can be changed at run time.
const (
	BufferSetting = "client-output-buffer-limit"
	MemorySetting = "maxmemory-clients"
)

// SlowSettings returns those two, by name.
func (r *Registry) SlowSettings() map[string]string {
	limits := r.Hub.Limits()
	return map[string]string{BufferSetting: limits.Buffer.String(), MemorySetting: limits.MaxMemory.String()}
}

// Tune changes some of them, for open sessions too. After an error none has changed.
func (r *Registry) Tune(changes map[string]string) error {
	r.tuning.Lock()
	defer r.tuning.Unlock()
	limits := r.Hub.Limits()
	settings := map[string]encoding.TextUnmarshaler{BufferSetting: &limits.Buffer, MemorySetting: &limits.MaxMemory}
	for name, value := range changes {
		if settings[name] == nil {
			return Refuse(BadRequest, "%.60q is not %s or %s", name, BufferSetting, MemorySetting)
		}
		if err := settings[name].UnmarshalText([]byte(value)); err != nil {
			return Refuse(BadRequest, "%s: %v", name, err)
		}
	}
	r.Hub.SetLimits(limits)
	r.log.Info("limits changed", BufferSetting, limits.Buffer, MemorySetting, limits.MaxMemory)
	return nil
}
