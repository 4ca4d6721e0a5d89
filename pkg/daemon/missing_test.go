package daemon

import "testing"

func TestCollectedImageIsReportedMissingAndNotPulledAgain(t *testing.T) {
	n := newNode(t)
	n.ask(tag("v1"))
	n.start()
	n.wantSuccess(tag("v1"))

	n.runtime.locked(func() { clear(n.runtime.images) })
	n.daemon.checkImages(t.Context())
	n.eventually("the image is reported missing", func() bool { return n.answer(tag("v1")).Missing })
	n.wantPulls(1)

	n.runtime.locked(func() { n.runtime.images[appName+":v1"] = pulledID })
	n.daemon.checkImages(t.Context())
	n.eventually("the image is reported back", func() bool { return !n.answer(tag("v1")).Missing })
}
