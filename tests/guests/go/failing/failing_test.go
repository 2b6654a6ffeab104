package failing

import "testing"

func TestSum(t *testing.T) {
	t.Error("one and one are not three")
}
