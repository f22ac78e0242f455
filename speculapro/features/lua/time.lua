-- Reply: the server's time in seconds. Being a script, it also fails where a write would.
return now_s()
