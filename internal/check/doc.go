// Package check judges a history against the invariants of a lease fabric. It
// reports only what no correct fabric could have done. It knows nothing of
// drivers, agents, scenarios or where a history is kept.
//
// For each task it keeps the states in which a correct fabric could now be,
// given every answer so far. A call is judged when it ends: the calls still in
// flight are tried in every order, and the states that cannot give its answer
// are dropped. When none is left, an invariant is broken.
//
// Every shortcut that keeps this cheap adds states and never removes one, so a
// shortcut can hide a violation but cannot invent one.
package check
