package connect

import "strings"

const slots = 16384

// Slot returns the Redis Cluster hash slot of key: the CRC-16/XMODEM of its {hash tag}, or of all of it.
// go-redis has the same function but does not export it.
func Slot(key string) int {
	if _, rest, opened := strings.Cut(key, "{"); opened {
		if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
			key = tag
		}
	}
	var crc uint16
	for i := range len(key) {
		x := crc>>8 ^ uint16(key[i])
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return int(crc % slots)
}
