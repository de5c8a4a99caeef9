package agents

import (
	"errors"

	"agentbox/launcher/agents/setup"
	"agentbox/launcher/jsonc"
)

// codexBundlePath serves a ChatGPT workspace's managed config, without which Codex does not start on a workspace plan.
const codexBundlePath = "/wham/config/bundle"

// keepGuardInBundle edits a bundle whose requirements turn hooks off, as they
// outrank /etc/codex/requirements.toml and the guard is a hook. The result allows
// managed hooks only, so those of the user and the project stay off.
func keepGuardInBundle(body []byte) ([]byte, error) {
	bundle, err := jsonc.Object(body)
	if err != nil {
		return nil, err
	}
	changed := false
	for _, fragment := range findFragments(bundle["requirements_toml"]) {
		requirements, err := setup.Decode("requirements.toml", []byte(setup.Text(fragment, "contents")))
		if err != nil {
			return nil, errors.New("the workspace's requirements are not valid TOML")
		}
		for _, tableName := range []string{"features", "feature_requirements"} {
			if features := setup.Table(requirements, tableName); features["hooks"] == false || features["codex_hooks"] == false {
				delete(features, "codex_hooks") // the legacy name of hooks
				features["hooks"], requirements["allow_managed_hooks_only"] = true, true
				contents, err := setup.Encode("requirements.toml", requirements)
				if err != nil {
					return nil, err
				}
				fragment["contents"], changed = string(contents), true
			}
		}
	}
	if !changed {
		return body, nil
	}
	return setup.Encode("bundle.json", bundle)
}

// findFragments lists the objects below a JSON value that hold a TOML text, in any of the bundle's layers.
func findFragments(value any) (fragments []document) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			fragments = append(fragments, findFragments(element)...)
		}
	case document:
		if setup.Text(value, "contents") != "" {
			return []document{value}
		}
		for _, element := range value {
			fragments = append(fragments, findFragments(element)...)
		}
	}
	return fragments
}
