// The tutorial quotes this test, and TestTutorial runs the quotation.
package inviter

func TestVisitorIsInvitedBack(t *testing.T) {
	t.Parallel()
	app := start(t)

	app.Send(handlers.GreeterGreetings, handlers.Greeting{Name: "Ada", Visits: 1})
	app.Send(handlers.GreeterGreetings, handlers.Greeting{Name: "Grace", Visits: 3})
	app.Settle()

	sent := app.Sent(handlers.GreeterVisits)
	require.Len(t, sent, 1)
	require.JSONEq(t, `{"name": "Ada"}`, string(sent[0].Body))
}
