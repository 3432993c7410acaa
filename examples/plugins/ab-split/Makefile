WORLD := router
WIT := ../../../wit

include ../../../host/templates/js/both/Makefile
