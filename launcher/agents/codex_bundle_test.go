package agents

import (
	"encoding/json"
	"fmt"
	"testing"

	"agentbox/integration/rig"
	"agentbox/launcher/agents/setup"
)

func TestKeepGuardInBundle(t *testing.T) {
	const enterprise, overlay = `{"enterprise_managed": [{"contents": %q}]}`, `{"managed_layers": {"system_overlay": [{"contents": %q}]}}`
	for _, c := range []struct{ layout, requirements, expected string }{
		{enterprise, "[features]\nhooks = false\napps = false", `{"allow_managed_hooks_only":true,"features":{"apps":false,"hooks":true}}`},
		{overlay, "feature_requirements.codex_hooks = false", `{"allow_managed_hooks_only":true,"feature_requirements":{"hooks":true}}`},
		{enterprise, "features.apps = false", `{"features":{"apps":false}}`},
	} {
		body, err := keepGuardInBundle(fmt.Appendf(nil, `{"requirements_toml": `+c.layout+`}`, c.requirements))
		rig.Check(t, err)
		bundle, err := setup.Decode("bundle.json", body)
		rig.Check(t, err)
		requirements, err := setup.Decode("requirements.toml", []byte(setup.Text(findFragments(bundle)[0], "contents")))
		rig.Check(t, err)
		if actual, _ := json.Marshal(requirements); string(actual) != c.expected {
			t.Errorf("%q became %s", c.requirements, actual)
		}
	}
	for _, invalid := range []string{"<html>", fmt.Sprintf(`{"requirements_toml": `+enterprise+`}`, "features = [")} {
		if _, err := keepGuardInBundle([]byte(invalid)); err == nil {
			t.Errorf("%q was accepted", invalid)
		}
	}
}
