package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
)

// tool runs a program in the checkout, and returns all that it printed.
func (s *scene) tool(program, stdin string, args ...string) (string, error) {
	s.Helper()
	if s.Sandbox.Programs[program] == "" {
		s.Skip(program, "is not on the path and could not be fetched")
	}
	cmd := exec.CommandContext(s.ctx, s.Sandbox.Programs[program], args...)
	cmd.Dir = s.Sandbox.Root
	cmd.Stdin = strings.NewReader(stdin)
	cmd.Env = append(cmd.Environ(), "KUBECONFIG="+s.Kubeconfig(cluster.Admin))
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %v: %w: %s", program, args, err, output)
	}
	return string(output), err
}

// berth runs the plugin and checks whether it succeeds, and what it prints.
func (s *scene) berth(stdin, command string, succeeds bool, parts ...string) {
	s.Helper()
	output, err := s.tool("kubectl-berth", stdin, append(strings.Fields(command), "--namespace", s.namespace)...)
	complaint := containsAll(output, parts...)
	coloured := strings.Contains(output, "\x1b")
	if (err == nil) != succeeds || complaint != nil || coloured {
		s.Errorf("kubectl berth %s: %v, %v:\n%s", command, err, complaint, output)
	}
}

func TestPluginPlansAndDrivesARollout(t *testing.T) {
	s := simulated(t)
	first := manifest("web", "replicas: 5\n  updateStrategy: {type: InPlaceIfPossible, maxUnavailable: 2}", "")
	s.berth(first, "plan -f -", true, "wave 1: create 5")
	get(s.kubectl(first, "apply", "-f", "-"))(s)
	s.berth("", "status web --watch --timeout=2m", true, "5/5 updated and available", "sim-0")
	web := set{s, "web"}

	s.berth(first, "plan -f -", true, "no pod changes")
	s.berth(strings.Replace(first, "web:v1", "web:v2", 1), "plan -f -", true,
		"5 pods: in-place: spec.containers[0].image", "restart: web", "wave 3: update")
	s.berth(first+"        args: [a]\n", "plan -f - -o yaml", true, "method: recreate", "spec.containers[0].args")
	s.berth("kind: A\napiVersion: v1\n---\n"+first+"        arg: a\n", "plan -f -", false,
		"standard input: document 2", "containers[0].arg")
	if generation := web.object().Generation; generation != 1 {
		s.Errorf("planning left generation %d", generation)
	}

	s.berth("", "pause web", true, "paused")
	s.berth("", "set image web wbe=web:v2", false, `no container "wbe"`)
	s.berth("", "set image clone/web web=web:v2", true, "image updated")
	web.awaitProgress(v1alpha1.ReasonCloneSetPaused)
	s.berth("", "status web --watch --timeout=2s", false, "restart web", "timed out")
	s.berth("", "resume web", true, "resumed")
	s.berth("", "status web -w --timeout=2m", true, "1 (1 planned)")
	s.berth("", "history web", true, "web:v1", "current,update")
	s.berth("", "undo web --to-revision=9", false, "no revision 9")
	s.berth("", "undo web", true, "revision 1")
	web.awaitDone()
	s.expectRunning("web:v1", "v1")

	web.edit(strategy("InPlaceOnly"))
	s.berth("", "restart web -o json", true, v1alpha1.RestartedAtAnnotation)
	s.berth("", "status web -w --timeout=2m", false, "the rollout failed", "no daemon")
	s.must(containsAll(get(s.tool("kubectl-berth", "", "__complete", "status", "-n", s.namespace, "w"))(s), "web\n"))
}

func TestPlanSaysWhatAnAnnotationDoes(t *testing.T) {
	s := onRealNode(t)
	withAnnotation := func(name, annotation, podSpec string) string {
		text := manifest(name, "updateStrategy: {type: InPlaceIfPossible}", "")
		text = strings.Replace(text, "creationTimestamp: null", "annotations: {"+annotation+"}", 1)
		return strings.Replace(text, "nodeName: sim-0", podSpec, 1)
	}
	const initReadsConfig = `initContainers: [{name: render, image: "web:v1", args: [sleep, "0"],
        envFrom: [{configMapRef: {name: config, optional: true}}]}]`
	for name, podSpec := range map[string]string{"plain": "", "rendered": initReadsConfig} {
		get(s.kubectl(withAnnotation(name, "checksum/config: a", podSpec), "apply", "-f", "-"))(s)
		set{s, name}.awaitDone()
	}

	s.berth(withAnnotation("plain", "checksum/config: a, note: b", ""), "plan -f -", true, "1 pods: metadata")
	s.berth(withAnnotation("plain", "checksum/config: b", ""), "plan -f -", true,
		"1 pods: in-place", "checksum/config", "containers that restart: web")
	s.berth(withAnnotation("rendered", "checksum/config: b", initReadsConfig), "plan -f -", true,
		"1 pods: recreate", "checksum/config", "render")
	const appArmor = "container.apparmor.security.beta.kubernetes.io/web"
	s.berth(withAnnotation("plain", "checksum/config: a, "+appArmor+": unconfined", ""), "plan -f -", true,
		"1 pods: recreate")
}

func TestPlanAsksAdmission(t *testing.T) {
	s := simulated(t)
	lacksVolume := manifest("web", "", "volumeMounts: [{name: none, mountPath: /a}]")
	s.berth(lacksVolume, "plan -f -", false, "volumeMounts[0].name")
	needsAccount := strings.Replace(manifest("web", "", ""), "nodeName: sim-0", "serviceAccountName: later", 1)
	s.berth(needsAccount, "plan -f -", true, "admission was not checked", "later", "wave 1: create 1")

	get(s.kubectl("", "create", "role", "deployer", "--verb=*", "--resource=clonesets"))(s)
	get(s.kubectl("", "create", "role", "reader", "--verb=list", "--resource=pods,controllerrevisions"))(s)
	for _, role := range []string{"deployer", "reader"} {
		get(s.kubectl("", "create", "rolebinding", role, "--role", role, "--user=deployer"))(s)
		s.eventually(func() error {
			resource := map[string]string{"deployer": "clonesets", "reader": "pods"}[role]
			_, err := s.kubectl("", "auth", "can-i", "list", resource, "--as=deployer")
			return err
		})
	}
	s.berth(manifest("web", "", ""), "plan -f - --as=deployer", true, "admission was not checked", "wave 1: create 1")

	// This user may not watch pods either.
	get(s.kubectl(manifest("web", "", ""), "apply", "-f", "-"))(s)
	s.berth("", "status web -w --timeout=2m --as=deployer", true, "1/1 updated")
}

func TestPluginPulls(t *testing.T) {
	f := simulated(t).newFleet(2)
	f.berth("", "pull web:v1 web:v2 -l test="+f.namespace, true, "web:v1 [##############################] 2/2 nodes")
	f.berth("", "pull web:v1 -l a!=b,test="+f.namespace, true, "2/2 nodes")
	f.berth("", "pull web:typo --nodes "+f.nodes[1], false, f.nodes[1], "NotFound", "failed on 1 of 1 nodes")
	f.berth("", "pull web:v1 --pod-selector app=none", false, "no node matches")
}
