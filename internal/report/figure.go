package report

type figure struct{}
