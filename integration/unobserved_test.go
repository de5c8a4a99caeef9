package integration

import (
	"slices"
	"testing"

	"agentbox/integration/rig"
	"agentbox/launcher/record"
)

func TestHostEngineClaimsNothingThatItCannotObserve(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	host := m.Host("other.test").HTTP(rig.Text("received"))
	const post = "curl -s -d data http://other.test"

	for _, kind := range []string{"blocked", "denied"} {
		m.BoxSh(post, "--engine", "host", "--fail-on", "held,"+kind).Run().ExpectRefusal("host engine cannot observe", "--fail-on "+kind)
	}
	m.BoxSh(post, "--fail-on", "blocked", "--report", "boxed.json").Run().ExpectStatus(1)
	expectContacts(t, host, 0)
	if unobserved := expectReport(t, m, "boxed.json", record.Exited, 1).Unobserved; unobserved != nil {
		t.Errorf("unobserved = %v in a box", unobserved)
	}
	m.Agentbox("report").Run().ExpectStatus(0).ExpectAbsent("not observed")

	m.BoxSh(post, "--engine", "host", "--fail-on", "held,flagged", "--report", "host.json").Run().ExpectStatus(0).ExpectStdoutLines("received")
	if unobserved := expectReport(t, m, "host.json", record.Exited, 0).Unobserved; !slices.Equal(unobserved, []string{"network", "guard", "git"}) {
		t.Errorf("unobserved = %v on the host engine", unobserved)
	}
	for _, form := range []string{"", "--markdown", "--html", "--from host.json"} {
		m.Sh("agentbox report " + form).Run().ExpectStatus(0).ExpectStdoutContains("the network was not observed")
	}
	m.Agentbox("report", "--fail-on", "blocked").Run().ExpectStatus(125).ExpectStderr("cannot observe")
	m.Agentbox("logs", "--network").Run().ExpectFailure().ExpectStderr("was not observed")
	m.Agentbox("ps", "--last", "1").Run().ExpectStdoutContains("none in files")
	m.BoxSh("echo planted >.envrc", "--engine", "host", "--fail-on", "held").Run().ExpectStatus(1)
}
