package target

const MaxCommands = maxCommands
