package fabric

// The names of the hazards: things that a fabric's guarantees allow, but that its users should know of.
const (
	HazardStaleAccepted  = "stale_accepted"
	HazardLateAccepted   = "late_accepted"
	HazardWorkTwice      = "work_done_twice"
	HazardOvertaken      = "overtaken"
	HazardDeliveredTwice = "delivered_twice"
	HazardJobDropped     = "job_dropped"
	HazardClockMoved     = "clock_moved"
)

// Hazards returns the name of every hazard.
func Hazards() []string {
	return []string{HazardStaleAccepted, HazardLateAccepted, HazardWorkTwice, HazardOvertaken, HazardDeliveredTwice, HazardJobDropped, HazardClockMoved}
}
