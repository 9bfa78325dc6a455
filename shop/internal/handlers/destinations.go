// Package handlers connects the shop's core to the broker. A handler translates a message, calls the core and returns.
package handlers

import (
	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/message"
)

var (
	newOrders         = message.Topic("NewOrders")
	orderEvents       = message.Topic("OrderEvents")
	shippingDocuments = message.Queue("ShippingDocuments")
	orderChanges      = message.Topic("OrderChanges") // between the shop's own instances
	systemStatus      = message.Topic("SystemStatus")
)

// DeclareSubscriptions has the subscriptions of billing and shipping created ahead of those services. A topic keeps
// nothing for a subscription that does not exist, so orders placed before their first start would otherwise be lost.
func DeclareSubscriptions(config *broker.Config) {
	if config.Destinations == nil {
		config.Destinations = map[string]broker.DestinationConfig{}
	}
	topic := config.Destinations[newOrders.Name()]
	topic.Subscriptions = map[string]broker.SubscriptionConfig{"createBill": {}, "prepareLabel": {}}
	config.Destinations[newOrders.Name()] = topic
}
