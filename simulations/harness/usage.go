package harness

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
)

// Usage is what a member takes of its machine.
type Usage struct {
	// HeapBytes includes garbage.
	HeapBytes  int64 `json:"heap_bytes"`
	Goroutines int64 `json:"goroutines"`
	DiskBytes  int64 `json:"disk_bytes"`
}

// Usage reads the member's metrics and measures its data directory.
func (m *Member) Usage(ctx context.Context) (Usage, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+m.MonitorAddr+"/metrics", nil)
	if err != nil {
		return Usage{}, err
	}
	response, err := (&http.Client{Transport: m.cohort.transport, Timeout: Patience}).Do(request)
	if err != nil {
		return Usage{}, err
	}
	defer response.Body.Close()
	var heap, goroutines float64
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		// Other lines leave them alone.
		_, _ = fmt.Sscanf(lines.Text(), "go_memstats_heap_inuse_bytes %g", &heap)
		_, _ = fmt.Sscanf(lines.Text(), "go_goroutines %g", &goroutines)
	}
	if heap == 0 || goroutines == 0 {
		return Usage{}, fmt.Errorf("the metrics of %s lack its heap or its goroutines", m.ID)
	}
	usage := Usage{HeapBytes: int64(heap), Goroutines: int64(goroutines)}
	err = filepath.Walk(m.DataDir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			usage.DiskBytes += info.Size()
		} else if errors.Is(err, fs.ErrNotExist) { // a snapshot was replaced meanwhile
			return nil
		}
		return err
	})
	return usage, err
}
