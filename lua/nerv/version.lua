-- The Makefile reads this line too.
return "0.1.0"
