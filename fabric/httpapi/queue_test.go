package httpapi

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

// job and queues are a correct server of the API that Example describes.
type job struct {
	ID       int    `json:"id"`
	Name     string `json:"name"`
	Payload  string `json:"payload"`
	State    string `json:"state"`
	Worker   string `json:"worker"`
	Token    int    `json:"token"`
	LeaseMS  int    `json:"lease_ms"`
	deadline time.Time
}

func (j *job) renew(asked job) {
	j.deadline = time.Now().Add(time.Duration(asked.LeaseMS) * time.Millisecond)
}

func (j *job) held() bool { return j.State == "running" && time.Now().Before(j.deadline) }

type queues struct {
	mu   sync.Mutex
	jobs map[string][]*job
}

func newQueues() http.Handler {
	q, mux := &queues{jobs: map[string][]*job{}}, http.NewServeMux()
	mux.Handle("/v1/queues/{queue}", q)
	mux.Handle("/v1/queues/{queue}/{collection}", q)
	mux.Handle("/v1/queues/{queue}/{collection}/{id}", q)
	mux.Handle("/v1/queues/{queue}/{collection}/{id}/{action}", q)
	return mux
}

func (q *queues) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var asked job
	if r.Method == http.MethodPost && json.NewDecoder(r.Body).Decode(&asked) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	status, body := q.answer(r, asked)
	w.WriteHeader(status)
	if body != nil {
		_ = json.NewEncoder(w).Encode(body)
	}
}

func (q *queues) answer(r *http.Request, asked job) (int, any) {
	name := r.PathValue("queue")
	jobs, exists := q.jobs[name]
	id, _ := strconv.Atoi(r.PathValue("id"))
	switch {
	case r.Method == http.MethodPut:
		q.jobs[name] = jobs
		return http.StatusOK, nil
	case !exists || id > len(jobs):
		return http.StatusNotFound, map[string]string{"error": "no such job"}
	case r.Method == http.MethodDelete:
		delete(q.jobs, name)
		return http.StatusOK, nil
	case id > 0:
		return act(jobs[id-1], r.PathValue("action"), asked)
	case r.Method == http.MethodGet:
		return http.StatusOK, map[string][]*job{"jobs": jobs}
	case r.PathValue("collection") == "jobs":
		asked.ID, asked.State = len(jobs)+1, "queued"
		q.jobs[name] = append(jobs, &asked)
		return http.StatusCreated, asked
	}
	at := slices.IndexFunc(jobs, func(j *job) bool { return j.State != "done" && !j.held() })
	if at < 0 {
		return http.StatusNoContent, nil
	}
	free := jobs[at]
	free.State, free.Worker, free.Token = "running", asked.Worker, free.Token+1
	free.renew(asked)
	return http.StatusOK, free
}

func act(j *job, action string, asked job) (int, any) {
	if action != "" && (!j.held() || j.Token != asked.Token) {
		return http.StatusConflict, nil
	}
	switch action {
	case "renew":
		j.renew(asked)
	case "release":
		j.State = "queued"
	case "complete":
		j.State = "done"
	}
	return http.StatusOK, j
}
