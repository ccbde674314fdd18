package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/leasesoak/leasesoak/internal/sys/atomicfile"
)

const (
	historyDir    = "history"
	segmentSuffix = ".seg"
	droppedFile   = "dropped.json"
	droppedFormat = 1
)

// folder is the directory that holds a run's segments.
type folder string

func folderOf(runDir string) folder { return folder(filepath.Join(runDir, historyDir)) }

func (f folder) segment(number int) string {
	return filepath.Join(string(f), fmt.Sprintf("%08d%s", number, segmentSuffix))
}

// segments returns the numbers of the segments that are there, in order.
func (f folder) segments() ([]int, error) {
	entries, err := os.ReadDir(string(f))
	var numbers []int
	for _, entry := range entries {
		digits, isSegment := strings.CutSuffix(entry.Name(), segmentSuffix)
		if number, err := strconv.Atoi(digits); isSegment && err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// open returns a segment's frames, and the file to close after reading them.
func (f folder) open(number int) (*frameReader, *os.File, error) {
	file, err := os.Open(f.segment(number))
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	return newFrameReader(file, info.Size()), file, nil
}

// opening returns the snapshot that a segment starts with.
func (f folder) opening(number int) (Snapshot, error) {
	frames, file, err := f.open(number)
	if err != nil {
		return Snapshot{}, err
	}
	defer file.Close()
	opening, err := readSnapshot(frames)
	if err != nil {
		return opening, fmt.Errorf("%s is damaged: %w", file.Name(), err)
	}
	return opening, nil
}

// dropped says what the size cap has removed. It is written before anything is,
// which is how a dropped segment is told from a lost one.
type dropped struct {
	Format   int    `json:"format"`
	Segments int    `json:"segments"`
	Calls    uint64 `json:"calls"`
}

func (d dropped) oldestKept() int { return d.Segments + 1 }

func (f folder) readDropped() (dropped, error) {
	var d dropped
	path := filepath.Join(string(f), droppedFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return d, nil
	}
	if err == nil && (json.Unmarshal(data, &d) != nil || d.Format != droppedFormat || d.Segments < 1) {
		err = fmt.Errorf("%s is damaged, or not in format %d", path, droppedFormat)
	}
	return d, err
}

func (f folder) writeDropped(d dropped) error {
	data, err := json.Marshal(d)
	if err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(string(f), droppedFile), append(data, '\n'))
}
