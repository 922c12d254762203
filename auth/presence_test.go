package auth

import "testing"

func TestAPresenceGrantAllowsOnlyTracking(t *testing.T) {
	v := newVerifier(t, Options{})
	id := accept(t, v, must(Sign(secret, Token{User: "bob", Grants: Grants{Presence: []string{"room.*"}, Publish: []string{"chat"}, Subscribe: []string{"news"}}})))
	wantGranted(t, id.CanTrack, "room.1", "chat", "!news", "!room")
	wantGranted(t, id.CanPublish, "!room.1")
	wantGranted(t, id.CanSubscribe, "!room.1")
	wantGranted(t, id.CanPSubscribe, "!room.*")
	if !accept(t, v, userToken("bob", `"sluice":{"presence":["a"]}`)).HasGrants() {
		t.Error("a presence grant alone counts as none")
	}
	refuse(t, v, userToken("bob", `"sluice":{"presence":"a"}`), "presence as lists of strings")
}

func TestPresenceGrantsInTheSettings(t *testing.T) {
	v := newVerifier(t, Options{
		Anonymous: Grants{Presence: []string{"lobby"}},
		Users:     Grants{Subscribe: []string{"inbox/{sub}"}, Presence: []string{"all", "team:{claim.teams}", "u:{sub}:*"}},
	})
	wantGranted(t, v.Anonymous().CanTrack, "lobby", "!all")
	id := accept(t, v, userToken("bob", `"teams":["x",7,"*"]`))
	wantGranted(t, id.CanTrack, "lobby", "all", "team:x", "team:7", "u:bob:1", "!team:y", "!inbox/bob")
	wantGranted(t, id.CanPublish, "!lobby", "!all", "!team:x")
	borders := accept(t, v, userToken("bob:x"))
	wantGranted(t, borders.CanTrack, "!u:bob:x:1")
	wantGranted(t, borders.CanSubscribe, "!inbox/bob:x")

	if err := v.Reload(Options{Secrets: [][]byte{secret}, Users: Grants{Presence: []string{"desk:{claim.teams}"}}}); err != nil {
		t.Fatal(err)
	}
	wantGranted(t, must(v.Regrant(id)).CanTrack, "desk:x", "!team:x", "!lobby")
}

func TestBadPresenceGrantsStopTheStart(t *testing.T) {
	own, group := []string{"room:{sub}"}, []string{"room:{claim.groups}"}
	for _, users := range []Grants{{Presence: append(own, group...)}, {Presence: own, Subscribe: group}, {Presence: group, Publish: own}} {
		_, err := NewVerifier(Options{Users: users})
		wantError(t, err, "grants.users: ", `such as "room:x"`)
	}
	_, err := NewVerifier(Options{Users: Grants{Presence: []string{"room:{sub}*"}}})
	wantError(t, err, "beside a wildcard")
}
