-- Returns the present. Saving it puts every later message after it, even if the clock steps back.
writeEvenIfFull()
redis.call('HSET', meta, 'seq', digits(seq))
return answer()
