package statedir

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/sluice/sluice/hub/engine"
)

// version rises with any change that an older Sluice could misread, or lose in a merge.
// A file has the lowest that can hold it.
const (
	firstVersion = 1
	version      = 2 // has sids
)

var errDamaged = errors.New("the file is damaged: restore it, or remove it and revoke its users again")

// A document is the content of one file.
type document struct {
	Version     int             `json:"version"`
	Checksum    uint32          `json:"crc32"` // of the next field's text
	Revocations json.RawMessage `json:"revocations"`
}

func encode(revocations []engine.Revocation) []byte {
	list, _ := json.Marshal(revocations) // neither has a field that can fail
	d := document{firstVersion, crc32.ChecksumIEEE(list), list}
	if slices.ContainsFunc(revocations, func(r engine.Revocation) bool { return r.SID != "" }) {
		d.Version = version
	}
	text, _ := json.Marshal(d)
	return append(text, '\n')
}

func decode(text []byte) (revocations []engine.Revocation, err error) {
	var d document
	switch err := json.Unmarshal(text, &d); {
	case d.Version > version:
		return nil, fmt.Errorf("a newer Sluice wrote the file, in format %d, and this one reads format %d", d.Version, version)
	case err != nil, d.Version < firstVersion, d.Checksum != crc32.ChecksumIEEE(d.Revocations), json.Unmarshal(d.Revocations, &revocations) != nil:
		return nil, errDamaged
	}
	return revocations, nil
}
