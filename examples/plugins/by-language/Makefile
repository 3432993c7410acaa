WORLD := router
WIT := ../../../wit

include ../../../host/templates/python/both/Makefile
