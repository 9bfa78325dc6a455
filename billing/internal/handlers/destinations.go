// Package handlers connects billing's core to the broker. A handler translates a message, calls the core and returns.
package handlers

import "github.com/eilbote/eilbote/message"

var (
	newOrders    = message.Topic("NewOrders")
	orderEvents  = message.Topic("OrderEvents")
	systemStatus = message.Topic("SystemStatus")
)
