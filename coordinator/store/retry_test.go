package store

import "testing"

func TestAddRetriedAfterADeleteStaysDeleted(t *testing.T) {
	c := found(t, "a", "b", "c")
	must(t, c.stores["a"].Add(t.Context(), letter(1)))
	if n, err := c.stores["b"].Delete(t.Context(), []string{"e1"}); n != 1 || err != nil {
		t.Fatalf("deleted %d, %v", n, err)
	}
	c.stop["a"]()
	must(t, c.start("a").Add(t.Context(), letter(1)))
	for _, s := range c.stores {
		expectCount(t, s, 0)
	}
}
