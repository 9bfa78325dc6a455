package message_test

import (
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/eilbote/eilbote/message"
)

func ExampleNew() {
	type Order struct{ ID string }

	m, err := message.New(Order{ID: "o-7"},
		message.WithProperty("express", true),
		message.WithPriority(7),
		message.WithTTL(time.Hour),
	)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(m.ContentType, string(m.Body), m.Properties, m.Priority)
	// Output: application/json {"ID":"o-7"} map[express:true] 7
}

func ExampleMessage_Decode() {
	for _, body := range []string{`{"ID": "o-7"}`, "not JSON"} {
		m, err := message.New(body)
		if err != nil {
			log.Fatal(err)
		}
		var order struct{ ID string }
		err = m.Decode(&order)
		fmt.Printf("%q, malformed: %t\n", order.ID, errors.Is(err, message.ErrMalformed))
	}
	// Output:
	// "o-7", malformed: false
	// "", malformed: true
}

func ExampleMap() {
	m, err := message.New(message.Map{"count": 2, "weight": 2.0, "scan": []byte{1, 2, 3}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(m.Body))

	var parcel message.Map
	if err := m.Decode(&parcel); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%T %T %T\n", parcel["count"], parcel["weight"], parcel["scan"])
	// Output:
	// {"count":2,"scan":{"bytes":"AQID"},"weight":2.0}
	// int64 float64 []uint8
}

func ExampleSelector() {
	selector, err := message.ParseSelector("event = 'ORDER_PAID' AND total >= 100")
	if err != nil {
		log.Fatal(err)
	}
	m, err := message.New(nil, message.WithProperty("event", "ORDER_PAID"), message.WithProperty("total", 240.5))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(selector.Matches(m))
	// Output: true
}

func ExampleParseSelector() {
	_, err := message.ParseSelector("event == 'ORDER_PAID'")
	fmt.Println(err)
	// Output: invalid selector at position 7, near "== 'ORDER_PAID'": write = to compare, not ==
}
