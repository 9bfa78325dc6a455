package services_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/testenv"
	"github.com/eilbote/eilbote/test/internal/browsertest"
)

func TestTheConsoleTellsWhyAnOrderWasRefunded(t *testing.T) {
	testenv.Slow(t, testenv.Builds)
	t.Parallel()
	serve := start(t, nil, binary(t, "./examples/serve"), "-port", "0", "-pay-within", "300ms")
	url := serve.await(`Shop +(http://\S+)\n`)
	shop, flags := site(url+"shop"), strings.Fields(serve.await(`eilbote history (.*) ORDER\n`))
	order := shop.place(t, purchase("tok_review", false)).ID
	shop.awaitStatus(t, order, "lapsed")

	// The payment is held, so the order lapses.
	page := browsertest.Open(t, url+"console/")
	page.WaitText(".findings", "1 dead message")
	page.Submit("#find input", order)
	page.WaitText("[data-source=dead] pre.error", "payment is held")

	// It is paid too late.
	replay := start(t, nil, binary(t, "./cmd/eilbote"), append([]string{"dmq", "replay", "--all"}, flags...)...)
	replay.await(`(Replayed 1 message)`)
	shop.awaitRefund(t, order)
	testenv.EventuallyWithin(t, patience, "the saga and the timeline to have the refund", func() bool {
		page.Click("[name=again]")
		saga, story := page.Element(".saga-hit").MustText(), page.Element(".story").MustText()
		return strings.Contains(saga, "reply refund") && strings.Contains(story, "RefundBill")
	})
	page.WaitText(".saga-hit", `shop\.Fulfilment[^]*ended: lapsed[^]*timer unpaid[^]*reply void[^]*reply refund`)
	page.WaitText("[data-source=dead] header", "nothing found")
	require.NotContains(t, page.Element("#view").MustText(), "not retained")
	page.Screenshots("find")

	page.Click(".conversation-hit summary a")
	page.WaitText("h1", "Conversation of")
	page.WaitText(".story li", `NewOrders[^]*dead\s+billing\s+CreateBill\s+attempt 1[^]*payment is held[^]*replayed[^]*handled\s+billing\s+CreateBill`)
	page.WaitText(".story li", `timer unpaid/`+order+`[^]*handled\s+shop`)
	page.WaitText(".story li", `VoidLabels\s+(probably )?from shop[^]*handled\s+shipping\s+VoidLabel`)
	page.WaitText(".story li", `Refunds\s+(probably )?from shop[^]*handled\s+billing\s+RefundBill`)
	page.Screenshots("conversation")
}
