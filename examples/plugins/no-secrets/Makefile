WORLD := router
WIT := ../../../wit

include ../../../host/templates/c/both/Makefile
