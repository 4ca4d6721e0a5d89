package sandbox

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/vishvananda/netlink"
)

func whyNoRealNode(ctx context.Context) string {
	if os.Geteuid() != 0 {
		return "a real node needs root"
	}
	trial := exec.CommandContext(ctx, "true")
	trial.SysProcAttr = wardenAttributes(true)
	if err := trial.Run(); err != nil {
		return "a real node needs namespaces of its own: " + err.Error()
	}
	return ""
}

// wardenAttributes gives the warden its own session, so that it survives a signal to the launcher's group.
func wardenAttributes(isolated bool) *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Setsid: true}
	if isolated {
		attributes.Cloneflags = syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET
	}
	return attributes
}

// furnish makes the new namespaces fit for a node.
func furnish(cgroup string) error {
	if err := mountPrivateFolders(); err != nil {
		return err
	}
	if err := connectNetwork(); err != nil {
		return fmt.Errorf("setting up the network: %w", err)
	}
	return createCgroup(cgroup)
}

// kubeletSysctls are host-wide settings that the kubelet changes unless it reads these values.
var kubeletSysctls = map[string]string{
	"vm/overcommit_memory":      "1",
	"vm/panic_on_oom":           "0",
	"kernel/panic":              "10",
	"kernel/panic_on_oops":      "1",
	"kernel/keys/root_maxkeys":  "1000000",
	"kernel/keys/root_maxbytes": "25000000",
}

func mountPrivateFolders() (err error) {
	mount := func(source, target, fsType string, flags uintptr, options string) {
		if err == nil {
			err = syscall.Mount(source, target, fsType, flags, options)
			if err != nil {
				err = fmt.Errorf("mounting %s: %w", target, err)
			}
		}
	}
	mkdir := func(path string) {
		if err == nil {
			err = os.MkdirAll(path, 0o755)
		}
	}
	// Private cuts the tie to the host; shared is what the kubelet's volumes need.
	mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, "")
	mount("", "/", "", syscall.MS_REC|syscall.MS_SHARED, "")
	mount("proc", "/proc", "proc", 0, "")
	mount("tmpfs", "/run", "tmpfs", 0, "")
	mkdir("/run/sandbox/upper")
	mkdir("/run/sandbox/work")
	const layers = "lowerdir=/var,upperdir=/run/sandbox/upper,workdir=/run/sandbox/work"
	mount("overlay", "/var", "overlay", 0, layers)
	for _, dir := range []string{"/var/log", "/var/lib/kubelet", "/var/lib/cni"} {
		mkdir(dir)
		mount("tmpfs", dir, "tmpfs", 0, "")
	}
	for name, value := range kubeletSysctls {
		standIn := filepath.Join("/run/sandbox", filepath.Base(name))
		if _, missing := os.Stat("/proc/sys/" + name); err == nil && missing == nil {
			err = os.WriteFile(standIn, []byte(value+"\n"), 0o644)
			mount(standIn, "/proc/sys/"+name, "", syscall.MS_BIND, "")
		}
	}
	return err
}

// connectNetwork gives the node an address and a default route, both leading nowhere else.
func connectNetwork() error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	if err := netlink.LinkSetUp(loopback); err != nil {
		return err
	}
	bridge := &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "node0"}}
	if err := netlink.LinkAdd(bridge); err != nil {
		return err
	}
	address, err := netlink.ParseAddr(NodeAddress + "/32")
	if err != nil {
		return err
	}
	if err := netlink.AddrAdd(bridge, address); err != nil {
		return err
	}
	if err := netlink.LinkSetUp(bridge); err != nil {
		return err
	}
	everywhere, err := netlink.ParseIPNet("0.0.0.0/0")
	if err != nil {
		return err
	}
	return netlink.RouteAdd(&netlink.Route{LinkIndex: bridge.Index, Dst: everywhere, Scope: netlink.SCOPE_LINK})
}
