package core

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxLineLength = 200

// An Order is what shipping needs to know of the shop's order.
type Order struct {
	ID       string `json:"id"`
	Customer string `json:"customer"`
	Address  string `json:"address"`
	Express  bool   `json:"express"`
}

func (o Order) validate() error {
	return errors.Join(checkLine("id", o.ID), checkLine("customer", o.Customer), checkLine("address", o.Address))
}

// checkLine keeps a value to one line, so that it cannot forge another on the label.
func checkLine(field, value string) error {
	if value == "" || utf8.RuneCountInString(value) > maxLineLength || strings.ContainsFunc(value, unicode.IsControl) {
		return fmt.Errorf("%w: %s must be one line of 1 to %d characters", ErrInvalid, field, maxLineLength)
	}
	return nil
}

const labelLayout = `SHIPPING LABEL

Service:   %s
Tracking:  %s
Order:     %s

To:        %s
           %s
`

func (o Order) label(trackingID string) string {
	service := "STANDARD"
	if o.Express {
		service = "EXPRESS"
	}
	return fmt.Sprintf(labelLayout, service, trackingID, o.ID, o.Customer, o.Address)
}

func newTrackingID() string {
	return "EB" + rand.Text()[:14]
}
