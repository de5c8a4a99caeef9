package lifecycle

import (
	"fmt"
	"sync"
	"testing"

	"agentbox/devcontainer"
	"agentbox/launcher/plan"
)

func TestEnvironNeverSeesPartOfAnUpdate(t *testing.T) {
	const variableCount, updateCount = 200, 200
	env := NewEnvironment(&plan.Plan{Env: map[string]plan.Value{}}, devcontainer.Settings{}, nil)
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		for update := range updateCount {
			probed := map[string]string{}
			for i := range variableCount {
				probed[fmt.Sprint("V", update, "_", i)] = "x"
			}
			env.apply(probed)
		}
	})
	for count := 0; count < variableCount*updateCount; {
		if count = len(env.Environ()); count%variableCount != 0 {
			t.Fatalf("Environ has %d variables, expected a multiple of %d", count, variableCount)
		}
	}
}
