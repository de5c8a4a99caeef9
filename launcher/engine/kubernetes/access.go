package kubernetes

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"agentbox/launcher/message"
	"agentbox/profiles"
)

// CheckAccess says why the caller could not start or remove a Pod. It creates nothing.
func CheckAccess(ctx context.Context, settings profiles.Kubernetes, home string) error {
	p, err := newPod(settings, home)
	if err != nil {
		return err
	}
	requests := []string{
		"create pods", "get pods", "list pods", "watch pods", "delete pods", "create pods --subresource=exec",
		"create networkpolicies", "list networkpolicies", "delete networkpolicies",
	}
	denied := make([]string, len(requests))
	var group errgroup.Group
	for i, request := range requests {
		group.Go(func() error {
			answer, err := p.call(ctx, nil, append([]string{"auth", "can-i"}, strings.Fields(request)...)...)
			if strings.HasPrefix(string(answer), "no") {
				denied[i], err = request, nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if denied = slices.DeleteFunc(denied, func(request string) bool { return request == "" }); len(denied) > 0 {
		return message.WithFix(fmt.Errorf("you may not %s", strings.Join(denied, ", ")), "ask for the role in docs/kubernetes.md, or set kubernetes.namespace")
	}
	return nil
}
