"""What each position of each tensor reads: the rules' axis maps, composed from the inputs on."""
