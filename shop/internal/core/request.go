package core

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxQuantity   = 99
	maxLineLength = 200
)

// A Product is something the shop sells.
type Product struct {
	SKU        string `json:"sku"`
	Name       string `json:"name"`
	PriceCents int64  `json:"priceCents"`
}

// Catalog returns the products on sale.
func Catalog() []Product {
	return []Product{
		{SKU: "pen", Name: "Ink pen", PriceCents: 3400},
		{SKU: "paper", Name: "Letter paper", PriceCents: 1250},
		{SKU: "seal", Name: "Wax seal", PriceCents: 1900},
	}
}

func findProduct(sku string) (Product, bool) {
	for _, product := range Catalog() {
		if product.SKU == sku {
			return product, true
		}
	}
	return Product{}, false
}

// A Request is what a customer asks for. It names no price: the shop sets that.
type Request struct {
	SKU          string `json:"sku"`
	Quantity     int    `json:"quantity"`
	Customer     string `json:"customer"`
	Address      string `json:"address"`
	Express      bool   `json:"express"`
	PaymentToken string `json:"paymentToken"`
}

// An InvalidError says, for each faulty field, what it must be.
type InvalidError map[string]string

func (e InvalidError) Error() string {
	var faults []string
	for _, field := range slices.Sorted(maps.Keys(e)) {
		faults = append(faults, field+" "+e[field])
	}
	return "invalid order: " + strings.Join(faults, "; ")
}

func (r Request) validate(key string) error {
	faults := InvalidError{}
	if _, ok := findProduct(r.SKU); !ok {
		faults["sku"] = "must name a product of the catalog"
	}
	if r.Quantity < 1 || r.Quantity > maxQuantity {
		faults["quantity"] = fmt.Sprintf("must be from 1 to %d", maxQuantity)
	}
	lines := map[string]string{"customer": r.Customer, "address": r.Address, "paymentToken": r.PaymentToken}
	if key != "" {
		lines["idempotencyKey"] = key
	}
	for field, value := range lines {
		if !isLine(value) {
			faults[field] = fmt.Sprintf("must be one line of 1 to %d characters", maxLineLength)
		}
	}
	if len(faults) > 0 {
		return faults
	}
	return nil
}

// isLine reports whether text is safe to store and to print on one line.
func isLine(text string) bool {
	return strings.TrimSpace(text) != "" && utf8.ValidString(text) &&
		utf8.RuneCountInString(text) <= maxLineLength && !strings.ContainsFunc(text, unicode.IsControl)
}
