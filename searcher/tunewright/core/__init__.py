"""Types that every other part shares: spaces, trials, objectives, trainables and errors."""
