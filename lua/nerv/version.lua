-- The Makefile reads this line too.
return "0.2.0"
